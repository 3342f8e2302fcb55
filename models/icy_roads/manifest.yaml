format_version: 2
method: ocular-learned
settings:
  alpha: 0.1
  confidence: 0.9
  dynamics:
    model: double_integrator
    dt: 0.1
    lag: 0.3
    wheelbase: 0.33
    noise: []
    start_std: []
    state: []
    command: twist
    action: []
    A: []
    B: []
    Q: []
    nominal: ''
  terrain: {source: masks}
  classes:
    names: [asphalt, ice, snow]
    ids: []
    colors: []
    aliases: []
    obstacles: [snow]
    passable: []
  map: {resolution: 0.05, range: 6.0, max_age: 60.0, robot_height: 1.0, step_height: 0.1}
  footprint: {cells: 15, spacing: 0.1}
provenance:
  ocular_ros: 0.1.0
  bags: [icyMain, icyMiddle]
  transitions: 119836
  seed: 0
sha256: {tree.pkl: 7c9d15759af7ce79799468a5902c330cafab842a0932ebb90ef6993c2c3acc43, encoder.onnx: ce805f5fd7595276bab17293ec009005af76b9c8e48c5140f5590de8bcbb3595}
