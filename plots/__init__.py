"""Frames to Bokeh figures. Internal to clusteruse: nothing here is a public interface."""

__all__: list[str] = []
