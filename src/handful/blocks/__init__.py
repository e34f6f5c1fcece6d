"""Row sources, and the map-reduce passes through which every solver sees the data."""
