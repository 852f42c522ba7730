"""Graphs, heat maps, charts and highlighted code for the pages."""
