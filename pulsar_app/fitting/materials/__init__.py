"""Fitting a surface, its materials and the panorama that lit it, so that a capture can be lit anew."""
