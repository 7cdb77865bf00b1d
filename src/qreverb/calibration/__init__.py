"""Fitting the physical parameters of a reservoir to a measured record."""
