# Add these to a stock Nav2 parameter file. Start each info server as a node of that name
# (package nav2_map_server, executable costmap_filter_info_server) under a lifecycle manager.
# Keep either filter alone if you want only slowing or only steering.

# Slow down: the speed limit is (100 - grade) percent.
ocular_speed_info:
  ros__parameters:
    type: 1
    filter_info_topic: /ocular_speed_info
    mask_topic: /ocular/uncertainty
    base: 100.0
    multiplier: -1.0

# Steer around: the grade becomes a cost, which is never lethal.
ocular_keepout_info:
  ros__parameters:
    type: 0
    filter_info_topic: /ocular_keepout_info
    mask_topic: /ocular/uncertainty
    base: 0.0
    multiplier: 1.0

controller_server:
  ros__parameters:
    speed_limit_topic: /speed_limit

local_costmap:
  local_costmap:
    ros__parameters:
      filters: [ocular_speed, ocular_keepout]
      ocular_speed:
        plugin: nav2_costmap_2d::SpeedFilter
        enabled: true
        filter_info_topic: /ocular_speed_info
        speed_limit_topic: /speed_limit
      ocular_keepout:
        plugin: nav2_costmap_2d::KeepoutFilter
        enabled: true
        filter_info_topic: /ocular_keepout_info
