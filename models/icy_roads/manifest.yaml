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
  transitions: 119842
  seed: 0
sha256: {tree.pkl: 
    d30370697ece8ba2a20955fb07a3d0d342d70fd7e9d90e492edce4decfb95947, 
    encoder.onnx: 
    3fe7f77afca133eb39e87efea977fce2b4895c88f623e9764efa089ac1b8b28d}
