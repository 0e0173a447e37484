package schema

// The kinds in this file exist mostly so that MQ's scripts load, and dump again.

var Listeners = define(Kind{
	Keyword: "LISTENER", Noun: "listener", NameLength: MaxName, TypeKey: "TRPTYPE",
	Inert:   "it opens no port; the setting transports.NAME.listen does that",
	Created: 8626, Changed: 8623, Deleted: 8628, Displayed: 8630, Heading: "Display listener information details.",
	Copies: map[string]string{"TCP": "SYSTEM.DEFAULT.LISTENER.TCP"},
}, altered, []Attribute{
	Choice("TRPTYPE", "TCP LU62 NETBIOS SPX", "The network protocol.").Is(Fixed | Required),
	description,
	Number("ADAPTER", 0, 0, MaxInt, "The network adapter.").of("NETBIOS"),
	Number("BACKLOG", 0, 0, MaxInt, "Connections that may wait to be accepted.").of("TCP SPX"),
	Number("COMMANDS", 0, 0, MaxInt, "Commands that it may use.").of("NETBIOS"),
	Choice("CONTROL", "MANUAL QMGR STARTONLY", "Whether it starts and stops with the broker."),
	Text("IPADDR", 264, "The address to listen on.").of("TCP"),
	Text("LOCLNAME", MaxName, "The local name.").of("NETBIOS"),
	Number("NTBNAMES", 0, 0, MaxInt, "Names that it may use.").of("NETBIOS"),
	Number("PORT", 0, 0, 65_535, "The port to listen on.").of("TCP"),
	Number("SESSIONS", 0, 0, MaxInt, "Sessions that it may use.").of("NETBIOS"),
	Number("SOCKET", 0, 0, MaxInt, "The socket to listen on.").of("SPX"),
	Text("TPNAME", 64, "The LU 6.2 program.").of("LU62"),
})

var Services = define(Kind{
	Keyword: "SERVICE", Noun: "service", NameLength: MaxName,
	Inert:   "its commands are never run",
	Created: 8625, Changed: 8624, Deleted: 8627, Displayed: 8629, Heading: "Display service information details.",
	Copies: map[string]string{"": "SYSTEM.DEFAULT.SERVICE"},
}, altered, []Attribute{
	description,
	Choice("CONTROL", "MANUAL QMGR STARTONLY", "Whether it starts and stops with the broker."),
	Choice("SERVTYPE", "COMMAND SERVER", "Whether several copies may run, or one."),
	Text("STARTARG", 255, "Arguments for STARTCMD."),
	Text("STARTCMD", 255, "The program that starts it."),
	Text("STDERR", 255, "The file for its errors."),
	Text("STDOUT", 255, "The file for its output."),
	Text("STOPARG", 255, "Arguments for STOPCMD."),
	Text("STOPCMD", 255, "The program that stops it."),
})

var Processes = define(Kind{
	Keyword: "PROCESS", Noun: "process", NameLength: MaxName,
	Inert:   "queues trigger no programs",
	Created: 8010, Changed: 8012, Deleted: 8011, Displayed: 8407, Heading: "Display Process details.",
	Copies: map[string]string{"": "SYSTEM.DEFAULT.PROCESS"},
}, altered, []Attribute{
	description,
	Text("APPLICID", 256, "The program to trigger."),
	Number("APPLTYPE", 0, 0, MaxInt, "The program's platform.").or("UNIX DEF CICS DOS IMS MVS NOTESAGENT NSK OS2 OS400 VMS WINDOWS WINDOWSNT WLM"),
	Text("ENVRDATA", 128, "Its environment."),
	Text("USERDATA", 128, "Data to pass to it."),
})

var Namelists = define(Kind{
	Keyword: "NAMELIST", Noun: "namelist", NameLength: MaxName,
	Created: 8552, Changed: 8551, Deleted: 8553, Displayed: 8550, Heading: "Display namelist details.",
	Copies: map[string]string{"": "SYSTEM.DEFAULT.NAMELIST"},
}, altered, ZOS("NLTYPE"), []Attribute{
	description,
	Text("NAMES", MaxName, "The names, such as those of clusters for CLUSNL and REPOSNL, or of the queued interface's streams.").Is(List | Descriptive),
	counted("NAMCOUNT", "How many names there are."),
})

const (
	PasswordChecks = "IDPWOS IDPWLDAP"
	ldapServers    = "CRLLDAP IDPWLDAP"
)

var AuthInfos = define(Kind{
	Keyword: "AUTHINFO", Noun: "authentication information", NameLength: MaxName, TypeKey: "AUTHTYPE",
	Inert:   "only IDPWOS and IDPWLDAP take effect, by CONNAUTH; revoke certificates with the listeners' tls.crl settings",
	Created: 8563, Changed: 8567, Deleted: 8564, Displayed: 8566, Heading: "Display authentication information details.",
	Copies: map[string]string{
		"CRLLDAP": "SYSTEM.DEFAULT.AUTHINFO.CRLLDAP", "OCSP": "SYSTEM.DEFAULT.AUTHINFO.OCSP",
		"IDPWOS": "SYSTEM.DEFAULT.AUTHINFO.IDPWOS", "IDPWLDAP": "SYSTEM.DEFAULT.AUTHINFO.IDPWLDAP",
	},
}, altered, []Attribute{
	Choice("AUTHTYPE", "CRLLDAP OCSP "+PasswordChecks, "What is checked, and where. IDPWOS means the broker's own users.").Is(Effective | Summary | Fixed | Required),
	description,
	Choice("ADOPTCTX", "YES NO", "Whether a client that gave a password stays itself on a channel that has an MCAUSER.").of(PasswordChecks).Is(Effective),
	Choice("AUTHENMD", "OS PAM", "How the system checks a password.").of("IDPWOS"),
	Choice("AUTHORMD", "OS SEARCHGRP SEARCHUSR SRCHGRPSN", "How groups are found. With OS, users have none.").of("IDPWLDAP").Is(Effective),
	Text("BASEDNG", 1024, "Where groups are in the directory.").of("IDPWLDAP").Is(Effective),
	Text("BASEDNU", 1024, "Where users are in the directory.").of("IDPWLDAP").Is(Effective),
	Choice("CHCKCLNT", "REQDADM NONE OPTIONAL REQUIRED", "Which clients need a password. NONE and OPTIONAL loosen nothing.").of(PasswordChecks).startingFor("IDPWLDAP", "REQUIRED").Is(Effective),
	Choice("CHCKLOCL", "OPTIONAL NONE REQUIRED REQDADM", "Which local clients need a password.").of(PasswordChecks),
	Text("CLASSGRP", 128, "The object class of groups.").of("IDPWLDAP").Is(Effective),
	Text("CLASSUSR", 128, "The object class of users.").of("IDPWLDAP").Is(Effective),
	Text("CONNAME", 264, "The directory's addresses.").of(ldapServers).Is(Effective),
	Number("FAILDLAY", 1, 0, 60, "Seconds to wait after a failed login.").of(PasswordChecks).Is(Effective),
	Text("FINDGRP", 128, "The field that holds membership.").of("IDPWLDAP").Is(Effective),
	Text("GRPFIELD", 128, "The field that names a group.").of("IDPWLDAP").Is(Effective),
	Text("LDAPPWD", 256, "The password for LDAPUSER. It is kept in the store only for IDPWLDAP.").of(ldapServers).Is(Secret | Effective),
	Text("LDAPUSER", 1024, "The user to log in to the directory as.").of(ldapServers).Is(Effective),
	Choice("NESTGRP", "NO YES", "Whether groups may be in groups.").of("IDPWLDAP").Is(Effective),
	Text("OCSPURL", 256, "The responder's address.").of("OCSP"),
	Choice("SECCOMM", "NO YES ANON", "Whether the directory is reached over TLS.").of("IDPWLDAP").Is(Effective),
	Text("SHORTUSR", 128, "The field that holds a user's short name.").of("IDPWLDAP").Is(Effective),
	Text("USRFIELD", 128, "The field that names a user.").of("IDPWLDAP").Is(Effective),
})

var CommInfos = define(Kind{
	Keyword: "COMMINFO", Noun: "communication information", NameLength: MaxName,
	Inert:   "there is no multicast",
	Created: 8858, Changed: 8857, Deleted: 8859, Displayed: 8861, Heading: "Display comminfo details.",
	Copies: map[string]string{"": "SYSTEM.DEFAULT.COMMINFO.MULTICAST"},
}, altered, []Attribute{
	Choice("TYPE", "MULTICAST", "The type of communication.").Is(Summary),
	description,
	Choice("BRIDGE", "DISABLED ENABLED", "Whether ordinary publications are also multicast."),
	Number("CCSID", 0, 1, 65_535, "The character set to send in.").or("ASPUB"),
	Choice("COMMEV", "DISABLED ENABLED EXCEPTION", "Event messages."),
	Choice("ENCODING", "ASPUB NORMAL REVERSED S390 TNS", "The number encoding to send in."),
	Text("GRPADDR", 264, "The group's addresses.").starting("239.0.0.0"),
	Number("MCHBINT", 2000, 0, 999_999, "Milliseconds between heartbeats."),
	Choice("MCPROP", "ALL REPLY USER NONE COMPAT", "Which properties are sent."),
	Number("MONINT", 60, 0, MaxInt, "Seconds between monitoring updates."),
	Number("MSGHIST", 100, 0, MaxInt, "Kilobytes kept for sending again."),
	Choice("NSUBHIST", "NONE ALL", "Whether a new subscriber gets that history."),
	Number("PORT", 1414, 1, 65_535, "The port to send on."),
})
