"""One module for each domain. Each lists its recipes in `RECIPES`, in the order of their numbers."""
