"""The rules of the asserts checker, one in each module or package."""
