// Package behaviour is the broker's rules as scripts that an administrator can read. They are in testdata, and run
// against the real broker, MQSC and selector engines on a simulated clock.
//
// A line is a step, then perhaps "->" and everything that comes of it. A step with no arrow must succeed, and
// nobody may receive anything. What comes of a step is any of:
//
//	2053         the reason code that it fails or warns with
//	alice        consumer alice receives a message whose body is empty, JSON or XML
//	alice:x      she receives one with the body x
//	alice!2052   the broker ends her consumer with that reason; or !suspended
//
// A step in upper case is MQSC. After its arrow come KEY(value) pairs that must be displayed, in order, or "none" for
// no object, or "warns" and a part of the warning. The other steps are:
//
//	publish TOPIC [BODY]   put QUEUE [BODY]      with options such as persistent, retain, priority=5, prop.kind=Gala
//	subscribe NAME TOPIC   consume NAME QUEUE    each NAME is a connection of its own; options such as durable, since=10m
//	ack, return, release or reject NAME          settles the oldest message that a consumer with "manual" holds
//	credit NAME N   unsuspend NAME   request NAME   close NAME   lose NAME   unsubscribe NAME   make NAME MODEL QUEUE
//	begin [NAME]   commit   rollback             around publishes, puts and acknowledgements by one connection
//	inspect NAME                                 after the arrow, fields of the last message that NAME received
//	user NAME [GROUP]   as NAME                  add a user; make new connections and MQSC as that user
//	wait 5s   restart [precedence=N]
//
// Backquotes keep blanks in a word, MANAGED(S) is the name of subscription S's queue, and
// "---" starts again with a new broker.
package behaviour
