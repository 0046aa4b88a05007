"""`python -m jaxsparse` is the `jaxsparse` command."""

from jaxsparse.cli import main

if __name__ == "__main__":
    main()
