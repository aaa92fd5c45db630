import signal

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the processes to which the tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
