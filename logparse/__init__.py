"""Files to typed Polars frames. Internal to clusteruse: nothing here is a public interface."""

__all__: list[str] = []
