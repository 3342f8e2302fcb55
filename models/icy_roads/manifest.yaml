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
sha256: {tree.pkl: 55666c3ff5e9606419b52f14c1e4b78fbe4d1d51d41df286ebde11016bf3cd36, encoder.onnx: e5fcf51e6a895bedeb4e1bb117c04df94c315c55cb4670aacae90211f5853278}
