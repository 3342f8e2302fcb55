format_version: 1
method: nocp
settings:
  alpha: 0.1
  confidence: 0.9
  dynamics:
    model: unicycle
    dt: 0.1
    lag: 0.3
    noise: []
    start_std: []
    state: []
    command: twist
    action: []
    A: []
    B: []
    Q: []
  classes:
    names: [asphalt, ice, snow]
    ids: []
    colors: []
    aliases: []
    obstacles: [snow]
  map: {resolution: 0.05, range: 6.0, max_age: 60.0, robot_height: 1.0}
  footprint: {cells: 15, spacing: 0.1}
provenance: {ocular_ros: 0.1.0}
sha256: {tree.pkl: f4320f99f71cd183cf57bc170835ac9c475abe6f9645abaa4e91efa1343c3b7d}
