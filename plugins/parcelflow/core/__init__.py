"""The specification: transformations, inputs and parcels, and the steps that move them on.

It knows feeders, packers, backends and catalogues only by their contracts.
"""
