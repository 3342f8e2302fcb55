# The launch file's default settings. Copy it for your robot, or let `ocular inspect` write one.
/**:
  ros__parameters:
    monitor: {enabled: true}
