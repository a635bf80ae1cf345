"""Figures to one offline HTML page. The templates, CSS and JavaScript are in `assets/`."""
