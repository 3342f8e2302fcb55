format_version: 1
method: ocular-affine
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
sha256: {tree.pkl: b7fde458ed031380e453f33e40a6587609b5f87d4f4af031dc55fd18abd6413c, encoder.onnx: b28721fb66975332125d6eb28a4213179729717a18021a9ce0bafa695d995d36}
