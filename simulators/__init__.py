"""Beating tissue in front of an sCMOS camera, with the ground truth."""

from simulators.camera import Camera
from simulators.scenes import SCENES
from simulators.simulation import Simulation

__all__ = ["SCENES", "Camera", "Simulation"]
