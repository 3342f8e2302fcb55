"""A map and the robot as USD prims, in the map's world frame (m, z up). Needs only `pxr`."""

import math
from itertools import pairwise, product

import numpy as np
from pxr import Gf, Sdf, Usd, UsdGeom, UsdLux, UsdPhysics, UsdSemantics, UsdShade

from ocular_ros.research.sim.body import Robot
from ocular_ros.research.sim.rig import BASE_FRAME, CAMERA_FRAME, FAR_CLIP, CameraRig
from ocular_ros.research.sim.world import (
    ASPHALT,
    BANK_HEIGHT,
    CLASSES,
    GRAVEL,
    ICE,
    SNOW,
    Patch,
    Road,
    World,
)

TERRAIN = "/World/terrain"
BASE = f"/World/{BASE_FRAME}"
CAMERA = f"{BASE}/{CAMERA_FRAME}"
FRICTION = {ASPHALT: (0.9, 0.8), ICE: (0.1, 0.05), SNOW: (0.35, 0.3), GRAVEL: (0.6, 0.55)}
"""Static and dynamic coefficients, for a wheeled robot that a user adds; ours has no contacts."""
PATCH_LIFT = 0.001
"""Each patch lies this far (m) above the last, since coplanar faces would swap labels at random."""

_COLOURS = {
    ASPHALT: (0.08, 0.08, 0.09),
    ICE: (0.45, 0.7, 0.9),
    SNOW: (0.9, 0.9, 0.92),
    GRAVEL: (0.4, 0.33, 0.25),
}
_SLAB_THICKNESS = 0.5
_NEAR_CLIP = 0.05
_APERTURE = 20.0
_MARKER_RADIUS, _MARKER_HEIGHT = 0.15, 0.1
_OPTICAL_FROM_USD = np.diag([1.0, -1.0, -1.0, 1.0])


def build_stage(stage: Usd.Stage, world: World, robot: Robot) -> None:
    """Fill an empty stage: labelled terrain with friction, a light, and the robot at its start."""
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, "/World").GetPrim())
    UsdLux.DomeLight.Define(stage, "/World/sky").CreateIntensityAttr(1000.0)
    _add_terrain(stage, world)
    _add_robot(stage, robot)
    place_base(stage, world.start)


def place_base(stage: Usd.Stage, pose: tuple[float, float, float]) -> None:
    """Move the robot, and its camera with it, to x, y (m) and yaw (rad)."""
    x, y, yaw = pose
    base = UsdGeom.XformCommonAPI(stage.GetPrimAtPath(BASE))
    base.SetTranslate(Gf.Vec3d(x, y, 0.0))
    base.SetRotate(Gf.Vec3f(0.0, 0.0, math.degrees(yaw)))


def mount_pose(rig: CameraRig) -> tuple[list[float], list[float]]:
    """Position (m) and quaternion x, y, z, w of the optical frame in the base frame."""
    turn = _usd_matrix(rig.mount).ExtractRotationQuat()
    return list(rig.xyz), [*turn.GetImaginary(), turn.GetReal()]


def _add_terrain(stage: Usd.Stage, world: World) -> None:
    UsdGeom.Scope.Define(stage, TERRAIN)
    # Wider than the rasters where need be, so that no patch sticks out from under the banks.
    corners = np.vstack([np.reshape(world.bounds, (2, 2)), *map(Patch.outline, world.patches)])
    extent = Road(*corners.min(0).tolist(), *corners.max(0).tolist())
    _make_terrain(_box(stage, "ground", extent, -_SLAB_THICKNESS, 0.0), ASPHALT)
    for k, patch in enumerate(world.patches):
        _make_terrain(_sheet(stage, f"patch_{k}", patch, (k + 1) * PATCH_LIFT), patch.terrain)
    for k, bank in enumerate(_between_roads(extent, world.roads)):
        _make_terrain(_box(stage, f"bank_{k}", bank, 0.0, BANK_HEIGHT), SNOW)


def _between_roads(extent: Road, roads: tuple[Road, ...]) -> list[Road]:
    """Cut along every road's edges, and each piece is wholly on a road or wholly off."""
    edges = np.array([extent, *roads])
    across, along = (pairwise(np.unique(edges[:, axis::2]).tolist()) for axis in (0, 1))
    return [
        Road(x0, y0, x1, y1)
        for (x0, x1), (y0, y1) in product(across, along)
        if not any(road.contains((x0 + x1) / 2, (y0 + y1) / 2) for road in roads)
    ]


def _box(stage: Usd.Stage, name: str, plan: Road, bottom: float, top: float) -> UsdGeom.Gprim:
    low, high = Gf.Vec3d(plan.x0, plan.y0, bottom), Gf.Vec3d(plan.x1, plan.y1, top)
    # A Cube spans -1 to 1 until scaled.
    cube = UsdGeom.Cube.Define(stage, f"{TERRAIN}/{name}")
    cube.AddTranslateOp().Set((low + high) / 2)
    cube.AddScaleOp().Set(Gf.Vec3f((high - low) / 2))
    return cube


def _sheet(stage: Usd.Stage, name: str, patch: Patch, height: float) -> UsdGeom.Gprim:
    """A fan of triangles: the outline is not convex, but all of it is in sight of the centre."""
    rim = patch.outline().tolist()
    mesh = UsdGeom.Mesh.Define(stage, f"{TERRAIN}/{name}")
    points = mesh.CreatePointsAttr([Gf.Vec3f(x, y, height) for x, y in (*rim, patch.centre)])
    mesh.CreateExtentAttr(UsdGeom.PointBased.ComputeExtent(points.Get()))
    count = len(rim)
    mesh.CreateFaceVertexCountsAttr([3] * count)
    mesh.CreateFaceVertexIndicesAttr([i for k in range(count) for i in (count, k, (k + 1) % count)])
    # USD's default would smooth the mesh and so shrink the patch.
    mesh.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
    return mesh


def _make_terrain(shape: UsdGeom.Gprim, terrain: int) -> None:
    prim = shape.GetPrim()
    shape.CreateDisplayColorAttr([Gf.Vec3f(*_COLOURS[terrain])])
    UsdSemantics.LabelsAPI.Apply(prim, "class").CreateLabelsAttr([CLASSES[terrain - 1]])
    UsdPhysics.CollisionAPI.Apply(prim)
    material = _friction_material(prim.GetStage(), terrain)
    UsdShade.MaterialBindingAPI.Apply(prim).Bind(material, materialPurpose="physics")


def _friction_material(stage: Usd.Stage, terrain: int) -> UsdShade.Material:
    material = UsdShade.Material.Define(stage, f"/World/materials/{CLASSES[terrain - 1]}")
    prim, (static, dynamic) = material.GetPrim(), FRICTION[terrain]
    physics = UsdPhysics.MaterialAPI.Apply(prim)
    physics.CreateStaticFrictionAttr(static)
    physics.CreateDynamicFrictionAttr(dynamic)
    # By default PhysX averages the wheel's friction with the ground's, and the ice would grip.
    prim.AddAppliedSchema("PhysxMaterialAPI")
    prim.CreateAttribute(
        "physxMaterial:frictionCombineMode", Sdf.ValueTypeNames.Token, False, Sdf.VariabilityUniform
    ).Set("min")
    return material


def _add_robot(stage: Usd.Stage, robot: Robot) -> None:
    UsdGeom.Xform.Define(stage, BASE)
    # Smaller than the robot, so as to stay below the camera's view.
    marker = UsdGeom.Cylinder.Define(stage, f"{BASE}/marker")
    marker.AddTranslateOp().Set(Gf.Vec3d(0.0, 0.0, _MARKER_HEIGHT / 2))
    marker.AddScaleOp().Set(Gf.Vec3f(_MARKER_RADIUS, _MARKER_RADIUS, _MARKER_HEIGHT / 2))
    marker.CreateDisplayColorAttr([Gf.Vec3f(0.9, 0.3, 0.05)])

    rig, camera = robot.rig, UsdGeom.Camera.Define(stage, CAMERA)
    camera.AddTransformOp().Set(_usd_matrix(rig.mount @ _OPTICAL_FROM_USD))
    camera.CreateHorizontalApertureAttr(_APERTURE)
    camera.CreateVerticalApertureAttr(_APERTURE * rig.height / rig.width)
    camera.CreateFocalLengthAttr(_APERTURE * rig.intrinsics.fx / rig.width)
    # USD's default near clip of 1 m would hide the ground just ahead.
    camera.CreateClippingRangeAttr(Gf.Vec2f(_NEAR_CLIP, FAR_CLIP))
    prim = camera.GetPrim()
    prim.AddAppliedSchema("OmniSensorAPI")
    rate = prim.CreateAttribute("omni:sensor:tickRate", Sdf.ValueTypeNames.Float, False)
    rate.Set(1 / robot.physics.model.dt)


def _usd_matrix(transform: np.ndarray) -> Gf.Matrix4d:
    """USD multiplies row vectors, so its matrices are the transposes of ours."""
    return Gf.Matrix4d(transform.T.tolist())
