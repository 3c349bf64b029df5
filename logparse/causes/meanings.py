"""What each reason for waiting means. The codes are Slurm's own, and a few more for PBS."""

import re

UNKNOWN, OTHER, HELD = "Unknown", "Other", "Held"

# The first pattern that matches a whole code gives its meaning.
_MEANINGS = {
    "Resources": "Not enough free cores, memory or GPUs",
    "Priority": "Jobs of higher priority go first",
    "Dependency": "Waits for another job",
    "DependencyNeverSatisfied": "Waits for a job that failed, and will never start",
    "BeginTime": "Asked to start later",
    "JobHeldUser": "Held by its owner",
    "JobHeldAdmin": "Held by an administrator",
    HELD: "Held by someone, or until another job ends",
    "JobHoldMaxRequeue|JobLaunchFailure": "Held after it failed to start",
    "JobArrayTaskLimit": "Its array runs only so many tasks at once",
    "ReqNodeNotAvail|NodeDown": "Nodes that it needs are down or reserved",
    "ReservedForMaintenance": "Would run into maintenance",
    "Reservation": "Waits for its reservation to begin",
    "ReservationDeleted": "Its reservation was deleted",
    "Licenses": "Not enough free licences",
    "TimeOfDay": "May run only in, or only outside, prime time",
    "Partition(Down|Inactive)|QueueStopped": "Its queue is stopped",
    "Routing": "Has yet to be passed on by its routing queue",
    "Partition.*": "Asks for more than its queue allows",
    "BadConstraints|CanNeverRun": "Asks for what no node can give",
    "Invalid(Account|QOS)|(Account|QOS)NotAllowed": "May not use its account or QOS",
    "(Assoc|QOS)Grp.*(?<!Run)(Minutes|Wall)(Limit)?|QOSUsageThreshold": "Its allocation is spent",
    "(Assoc|QOS)Max.*Per(Job|Node).*|QOSMin.*": "Its size or length is outside the limits",
    ".*PerUser.*": "Its user is at a limit",
    "Assoc.*|.*PerAccount.*": "Its user or account is at a limit",
    "QOS.*": "Its QOS is at a limit",
    "Limit": "Its user, group or queue is at a limit",
    "BurstBuffer.*": "Waits for a burst buffer",
    "Cleaning|Prolog": "Is being cleaned up after, or prepared for, a run",
    "None|SchedDefer|WaitingForScheduling": "The scheduler has not looked at it yet",
    UNKNOWN: "The scheduler gives no reason",
    OTHER: "A reason in words that are not recorded",
}


def meaning(code: str) -> str:
    known = (words for pattern, words in _MEANINGS.items() if re.fullmatch(pattern, code))
    return next(known, "See the scheduler's manual")
