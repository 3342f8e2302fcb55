format_version: 1
method: ocular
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
sha256: {tree.pkl: 96908d39272a409199c73a5b9841fc5f4aa383917e7d2565bb9f00ebd4077660, encoder.onnx: b28721fb66975332125d6eb28a4213179729717a18021a9ce0bafa695d995d36}
