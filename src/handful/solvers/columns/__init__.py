"""Column selection and joint sparse PCA: the two engines with the axes swapped."""
