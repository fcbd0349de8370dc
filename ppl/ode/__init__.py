"""Ordinary differential equations, solved inside the kernel."""

from ppl.ode.equation import DifferentialEquation
from ppl.ode.events import Dose, Jump
from ppl.ode.solving import solve
from ppl.ode.tables import forcing

__all__ = ["DifferentialEquation", "Dose", "Jump", "forcing", "solve"]
