package admin

// The kinds in this file exist so that MQ's scripts load, and dump again.

var listeners = define(kind{
	keyword: "LISTENER", noun: "listener", nameLength: maxName, typeKey: "TRPTYPE",
	inert:   "it opens no port; the setting transports.NAME.listen does that",
	created: 8626, changed: 8623, deleted: 8628, displayed: 8630, heading: "Display listener information details.",
	copies: map[string]string{"TCP": "SYSTEM.DEFAULT.LISTENER.TCP"},
}, altered, []attribute{
	choice("TRPTYPE", "TCP LU62 NETBIOS SPX", "The network protocol.").is(fixed | required),
	description,
	number("ADAPTER", 0, 0, maxInt, "The network adapter.").of("NETBIOS"),
	number("BACKLOG", 0, 0, maxInt, "Connections that may wait to be accepted.").of("TCP SPX"),
	number("COMMANDS", 0, 0, maxInt, "Commands that it may use.").of("NETBIOS"),
	choice("CONTROL", "MANUAL QMGR STARTONLY", "Whether it starts and stops with the broker."),
	text("IPADDR", 264, "The address to listen on.").of("TCP"),
	text("LOCLNAME", maxName, "The local name.").of("NETBIOS"),
	number("NTBNAMES", 0, 0, maxInt, "Names that it may use.").of("NETBIOS"),
	number("PORT", 0, 0, 65_535, "The port to listen on.").of("TCP"),
	number("SESSIONS", 0, 0, maxInt, "Sessions that it may use.").of("NETBIOS"),
	number("SOCKET", 0, 0, maxInt, "The socket to listen on.").of("SPX"),
	text("TPNAME", 64, "The LU 6.2 program.").of("LU62"),
})

var services = define(kind{
	keyword: "SERVICE", noun: "service", nameLength: maxName,
	inert:   "its commands are never run",
	created: 8625, changed: 8624, deleted: 8627, displayed: 8629, heading: "Display service information details.",
	copies: map[string]string{"": "SYSTEM.DEFAULT.SERVICE"},
}, altered, []attribute{
	description,
	choice("CONTROL", "MANUAL QMGR STARTONLY", "Whether it starts and stops with the broker."),
	choice("SERVTYPE", "COMMAND SERVER", "Whether several copies may run, or one."),
	text("STARTARG", 255, "Arguments for STARTCMD."),
	text("STARTCMD", 255, "The program that starts it."),
	text("STDERR", 255, "The file for its errors."),
	text("STDOUT", 255, "The file for its output."),
	text("STOPARG", 255, "Arguments for STOPCMD."),
	text("STOPCMD", 255, "The program that stops it."),
})

var processes = define(kind{
	keyword: "PROCESS", noun: "process", nameLength: maxName,
	inert:   "queues trigger no programs",
	created: 8010, changed: 8012, deleted: 8011, displayed: 8407, heading: "Display Process details.",
	copies: map[string]string{"": "SYSTEM.DEFAULT.PROCESS"},
}, altered, []attribute{
	description,
	text("APPLICID", 256, "The program to trigger."),
	number("APPLTYPE", 0, 0, maxInt, "The program's platform.").or("UNIX DEF CICS DOS IMS MVS NOTESAGENT NSK OS2 OS400 VMS WINDOWS WINDOWSNT WLM"),
	text("ENVRDATA", 128, "Its environment."),
	text("USERDATA", 128, "Data to pass to it."),
})

var namelists = define(kind{
	keyword: "NAMELIST", noun: "namelist", nameLength: maxName,
	created: 8552, changed: 8551, deleted: 8553, displayed: 8550, heading: "Display namelist details.",
	copies: map[string]string{"": "SYSTEM.DEFAULT.NAMELIST"},
}, altered, zOS("NLTYPE"), []attribute{
	description,
	text("NAMES", maxName, "The names, such as those of clusters for CLUSNL and REPOSNL.").is(list | descriptive),
	counted("NAMCOUNT", "How many names there are."),
})

const (
	passwordChecks = "IDPWOS IDPWLDAP"
	ldapServers    = "CRLLDAP IDPWLDAP"
)

var authInfos = define(kind{
	keyword: "AUTHINFO", noun: "authentication information", nameLength: maxName, typeKey: "AUTHTYPE",
	inert:   "it protects nothing; logins are checked against the users of `graftmq user`, and required by the setting auth.required",
	created: 8563, changed: 8567, deleted: 8564, displayed: 8566, heading: "Display authentication information details.",
	copies: map[string]string{
		"CRLLDAP": "SYSTEM.DEFAULT.AUTHINFO.CRLLDAP", "OCSP": "SYSTEM.DEFAULT.AUTHINFO.OCSP",
		"IDPWOS": "SYSTEM.DEFAULT.AUTHINFO.IDPWOS", "IDPWLDAP": "SYSTEM.DEFAULT.AUTHINFO.IDPWLDAP",
	},
}, altered, []attribute{
	choice("AUTHTYPE", "CRLLDAP OCSP "+passwordChecks, "What is checked, and where.").is(summary | fixed | required),
	description,
	choice("ADOPTCTX", "YES NO", "Whether the checked user's authority applies.").of(passwordChecks),
	choice("AUTHENMD", "OS PAM", "How the system checks a password.").of("IDPWOS"),
	choice("AUTHORMD", "OS SEARCHGRP SEARCHUSR SRCHGRPSN", "How groups are found.").of("IDPWLDAP"),
	text("BASEDNG", 1024, "Where groups are in the directory.").of("IDPWLDAP"),
	text("BASEDNU", 1024, "Where users are in the directory.").of("IDPWLDAP"),
	choice("CHCKCLNT", "REQDADM NONE OPTIONAL REQUIRED", "Which remote clients need a password.").of(passwordChecks).startingFor("IDPWLDAP", "REQUIRED"),
	choice("CHCKLOCL", "OPTIONAL NONE REQUIRED REQDADM", "Which local clients need a password.").of(passwordChecks),
	text("CLASSGRP", 128, "The object class of groups.").of("IDPWLDAP"),
	text("CLASSUSR", 128, "The object class of users.").of("IDPWLDAP"),
	text("CONNAME", 264, "The directory's addresses.").of(ldapServers),
	number("FAILDLAY", 1, 0, 60, "Seconds to wait after a failed login.").of(passwordChecks),
	text("FINDGRP", 128, "The field that holds membership.").of("IDPWLDAP"),
	text("GRPFIELD", 128, "The field that names a group.").of("IDPWLDAP"),
	text("LDAPPWD", 256, "The password for LDAPUSER.").of(ldapServers).is(secret),
	text("LDAPUSER", 1024, "The user to log in to the directory as.").of(ldapServers),
	choice("NESTGRP", "NO YES", "Whether groups may be in groups.").of("IDPWLDAP"),
	text("OCSPURL", 256, "The responder's address.").of("OCSP"),
	choice("SECCOMM", "NO YES ANON", "Whether the directory is reached over TLS.").of("IDPWLDAP"),
	text("SHORTUSR", 128, "The field that holds a user's short name.").of("IDPWLDAP"),
	text("USRFIELD", 128, "The field that names a user.").of("IDPWLDAP"),
})

var commInfos = define(kind{
	keyword: "COMMINFO", noun: "communication information", nameLength: maxName,
	inert:   "there is no multicast",
	created: 8858, changed: 8857, deleted: 8859, displayed: 8861, heading: "Display comminfo details.",
	copies: map[string]string{"": "SYSTEM.DEFAULT.COMMINFO.MULTICAST"},
}, altered, []attribute{
	choice("TYPE", "MULTICAST", "The type of communication.").is(summary),
	description,
	choice("BRIDGE", "DISABLED ENABLED", "Whether ordinary publications are also multicast."),
	number("CCSID", 0, 1, 65_535, "The character set to send in.").or("ASPUB"),
	choice("COMMEV", "DISABLED ENABLED EXCEPTION", "Event messages."),
	choice("ENCODING", "ASPUB NORMAL REVERSED S390 TNS", "The number encoding to send in."),
	text("GRPADDR", 264, "The group's addresses.").starting("239.0.0.0"),
	number("MCHBINT", 2000, 0, 999_999, "Milliseconds between heartbeats."),
	choice("MCPROP", "ALL REPLY USER NONE COMPAT", "Which properties are sent."),
	number("MONINT", 60, 0, maxInt, "Seconds between monitoring updates."),
	number("MSGHIST", 100, 0, maxInt, "Kilobytes kept for sending again."),
	choice("NSUBHIST", "NONE ALL", "Whether a new subscriber gets that history."),
	number("PORT", 1414, 1, 65_535, "The port to send on."),
})
