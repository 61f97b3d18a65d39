"""What ``make demo`` and ``make ui`` run. None of it is part of the package."""
