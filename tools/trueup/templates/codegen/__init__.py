"""Write the definitions for traced functions, put them in place, and remove what they leave unused."""
