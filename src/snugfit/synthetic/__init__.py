"""Generated parts and kits, and the depth camera that renders them."""
