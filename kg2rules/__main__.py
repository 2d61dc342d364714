"""``python -m kg2rules``."""

from kg2rules.cli.app import main

if __name__ == "__main__":
    main()
