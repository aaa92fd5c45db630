from trueup.engine.checker import Checker


class DocstringsChecker(Checker):
    name = "docstrings"
    summary = "check docstrings"
    rules = ()
