"""Serves plain calls without aiohttp, which takes longer over a warm call than scheduling does.

Every connection to the API begins here. A plain call goes to the scheduler as soon as it is read,
and its result is written as soon as it comes back, with no task and no turn of the loop between.

The fast path refuses nothing. At the first request that is anything else, or that would be refused,
it gives aiohttp the connection for good, with that request's bytes unread. So each check and each
error has one source.
"""
