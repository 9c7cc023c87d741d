"""Models in torch: the built-in networks and those of users, trained in stacks or singly."""
