"""Readers: a video, image folder, table or text becomes items and their features."""
