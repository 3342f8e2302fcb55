# The simulated robot, for the nodes and for `ocular calibrate --config` alike.
/**:
  ros__parameters:
    classes:
      names: [asphalt, ice, snow]
      obstacles: [snow]
    camera: {xyz: [0.0, 0.0, 0.9], rpy: [0.0, 0.6, 0.0]}
    simulator: {turning_base: true}
