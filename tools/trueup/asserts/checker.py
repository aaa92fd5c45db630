from trueup.engine.checker import Checker


class AssertsChecker(Checker):
    name = "asserts"
    summary = "check asserts"
    rules = ()
