from trueup.engine.checker import Checker


class TemplatesChecker(Checker):
    name = "templates"
    summary = "check templates"
    rules = ()
