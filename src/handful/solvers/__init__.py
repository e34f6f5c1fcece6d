"""Solvers: a row source or small arrays in, a named result out."""
