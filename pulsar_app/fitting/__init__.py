"""Fitting spheres to photographs."""
