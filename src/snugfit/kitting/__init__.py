"""Which loose part goes into which pocket, picked where and turned how."""
