"""The front end for eager modules and exported programs."""
