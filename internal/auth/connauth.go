package auth

import (
	"cmp"
	"context"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// ldapPlugin is the plugin that an AUTHINFO of type IDPWLDAP configures.
const ldapPlugin = "ldap"

// A connAuth is what the AUTHINFO that CONNAUTH names asks of every login. The zero value asks nothing.
type connAuth struct {
	// checkClient is CHCKCLNT. Its values NONE and OPTIONAL loosen nothing.
	checkClient string
	failDelay   time.Duration
}

// followConnAuth puts CONNAUTH and its AUTHINFO in force as they are now.
func (a *Authority) followConnAuth(ctx context.Context) {
	a.following.Lock()
	defer a.following.Unlock()
	// A record leaves out the attributes that have their initial values.
	var info map[string]string
	if name := strings.TrimSpace(a.broker.Definition().Extra["CONNAUTH"]); name != "" {
		record, _ := a.broker.Record("AUTHINFO", name)
		info = record.Extra
	}
	var asked connAuth
	var directory sdk.Settings
	if initial, checks := map[string]string{"IDPWOS": "REQDADM", "IDPWLDAP": "REQUIRED"}[info["AUTHTYPE"]]; checks {
		seconds, _ := strconv.Atoi(cmp.Or(info["FAILDLAY"], "1")) // MQSC has checked it.
		asked = connAuth{cmp.Or(info["CHCKCLNT"], initial), time.Duration(seconds) * time.Second}
	}
	if info["AUTHTYPE"] == "IDPWLDAP" {
		directory = directorySettings(info)
	}
	a.connAuth.Store(&asked)
	a.policy.Plugins.useDirectory(directory)
	if len(a.policy.Plugins.chain()) > 0 || asked.checkClient == "REQUIRED" {
		a.secureForGood(ctx)
	}
}

// directorySettings translates an AUTHINFO for the ldap plugin. What is blank there is left to the plugin's own section.
func directorySettings(info map[string]string) sdk.Settings {
	get := func(attribute string) string { return strings.TrimSpace(info[attribute]) }
	scheme := map[bool]string{false: "ldap", true: "ldaps"}[get("SECCOMM") == "YES" || get("SECCOMM") == "ANON"]
	var urls []string
	for address := range strings.FieldsFuncSeq(get("CONNAME"), func(r rune) bool { return r == ',' }) {
		host, port, _ := strings.Cut(strings.TrimSuffix(strings.TrimSpace(address), ")"), "(")
		urls = append(urls, scheme+"://"+strings.TrimSuffix(net.JoinHostPort(strings.TrimSpace(host), strings.TrimSpace(port)), ":"))
	}
	settings := sdk.Settings{
		"urls": strings.Join(urls, ","), "insecure_plaintext": "true",
		"user_class": cmp.Or(get("CLASSUSR"), "inetOrgPerson"), "group_class": cmp.Or(get("CLASSGRP"), "groupOfNames"),
		"groups":        cmp.Or(map[string]string{"SEARCHGRP": "member", "SEARCHUSR": "member_of", "SRCHGRPSN": "member_uid"}[get("AUTHORMD")], "none"),
		"nested_groups": strconv.FormatBool(get("NESTGRP") == "YES"),
		// MQ's authority records may name a group either way.
		"group_attribute": cmp.Or(get("GRPFIELD"), "cn") + ",dn",
	}
	for key, value := range map[string]string{
		"bind_dn": get("LDAPUSER"), "user_base": get("BASEDNU"), "group_base": get("BASEDNG"), "member_attribute": get("FINDGRP"),
		"user_attribute": cmp.Or(get("USRFIELD"), get("SHORTUSR")), "name_attribute": get("SHORTUSR"),
	} {
		if value != "" {
			settings[key] = value
		}
	}
	// A dump has stars in the password's place, and so has the store of an earlier release.
	if strings.Trim(get("LDAPPWD"), "*") != "" {
		settings["bind_password"], settings["bind_password_file"] = info["LDAPPWD"], ""
	}
	if get("SECCOMM") == "ANON" {
		settings["tls.cert"], settings["tls.key"] = "", ""
	}
	return settings
}

// checkWithoutPassword applies CHCKCLNT to a user who has logged in with none.
func (a *Authority) checkWithoutPassword(user string) error {
	check := a.connAuth.Load().checkClient
	if self, _ := a.User(user); check == "REQUIRED" || check == "REQDADM" && self.isAdmin() {
		return sdk.Errorf(sdk.ReasonNotAuthorized, "user %q must give a password, since the AUTHINFO that CONNAUTH names has CHCKCLNT(%s)", user, check)
	}
	return nil
}

// delayRefusal applies FAILDLAY.
func (a *Authority) delayRefusal(ctx context.Context) {
	if delay := a.connAuth.Load().failDelay; delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
}
