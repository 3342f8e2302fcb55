# Merge these into your Nav2 parameter file; docs/nav2.md explains each step.

# Puts the guard behind the collision monitor. The robot then moves only while the guard runs.
collision_monitor:
  ros__parameters:
    cmd_vel_out_topic: cmd_vel_in

# The rest is optional: it makes paths prefer ground on which the robot stops sooner.
# Run nav2_map_server's costmap_filter_info_server under this name, with a lifecycle manager.
ocular_ground_info:
  ros__parameters:
    type: 0
    filter_info_topic: /ocular_ground_info
    mask_topic: /ocular/uncertainty
    base: 0.0
    multiplier: 1.0

# Append ocular_ground to this costmap's own `filters`. A list here would replace yours.
global_costmap:
  global_costmap:
    ros__parameters:
      ocular_ground:
        plugin: nav2_costmap_2d::KeepoutFilter
        enabled: true
        filter_info_topic: /ocular_ground_info
