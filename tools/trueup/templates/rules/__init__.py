"""One module for each rule of `trueup templates`."""
