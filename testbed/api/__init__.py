"""The two protocols that the scheduler speaks.

Users reach it over HTTP. `models` defines the JSON documents, and `client` has a method for each
route; start there. Invokers reach it over a long-lived TCP connection, which `link` defines.
`endpoint` says where a scheduler is, and `tls` how both protocols are encrypted.
"""
