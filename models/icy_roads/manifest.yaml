format_version: 1
method: ocular-affine
settings:
  alpha: 0.1
  confidence: 0.9
  dynamics:
    model: double_integrator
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
provenance:
  ocular_ros: 0.1.0
  bags: [icyMain, icyMiddle]
  transitions: 119836
  seed: 0
sha256: {tree.pkl: 52b9fba756c9b9fb71c14d71ce3abbbd9746036207ddf1b8cbac3fd89eb92eca, encoder.onnx: 9ccd302226126832e4f675694f9c0c39c26f409f862655a44da6afeef8faef75}
