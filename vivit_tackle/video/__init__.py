"""Reading and writing videos, exact to the frame."""
