#!/usr/bin/env python
"""The same commands as `htmlgraph`."""

from htmlgraph_site.cli import main

if __name__ == "__main__":
    main()
