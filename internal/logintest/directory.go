package logintest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-ldap/ldap/v3"

	"github.com/graftmq/graftmq/internal/clienttest"
)

// What every [Directory] has. Only SearchDN may search.
const (
	People         = "ou=people,dc=example"
	Groups         = "ou=groups,dc=example"
	SearchDN       = "cn=search,dc=example"
	SearchPassword = "the password of the search account"
)

// Like Active Directory, the server takes a bind with a name and no password for an anonymous one, and says yes.
const slapdConfiguration = `
include "ROOT/etc/ldap/schema/core.schema"
include "ROOT/etc/ldap/schema/cosine.schema"
include "ROOT/etc/ldap/schema/inetorgperson.schema"
include "ROOT/etc/ldap/schema/nis.schema"
modulepath "ROOT/usr/lib/ldap"
moduleload back_mdb
moduleload memberof
allow bind_anon_dn
TLSCertificateFile "%[2]s"
TLSCertificateKeyFile "%[3]s"
database mdb
maxsize 268435456
dbnosync
suffix "dc=example"
rootdn "` + SearchDN + `"
rootpw "` + SearchPassword + `"
directory "%[1]s"
index objectClass,uid,member,memberUid eq
access to * by anonymous auth by * none
`

// A Directory is OpenLDAP's slapd.
type Directory struct {
	// Address takes LDAP and StartTLS, and SecureAddress LDAP over TLS.
	Address, SecureAddress string
	// Authority has issued its Certificate.
	Authority, Certificate *Certificate

	t             testing.TB
	program, root string
	folder        string
	running       *exec.Cmd
}

// PasswordOf is the password of a [Person].
func PasswordOf(uid string) string { return "the directory password of " + uid }

// DNOf is the DN of a [Person].
func DNOf(uid string) string { return "uid=" + ldap.EscapeDN(uid) + "," + People }

// Person is LDIF for a user, with further lines.
func Person(uid string, more ...string) string {
	return fmt.Sprintf("dn: %s\nobjectClass: inetOrgPerson\nuid: %s\ncn: %[2]s\nsn: Smith\nuserPassword: %s\n%s\n\n", DNOf(uid), uid, PasswordOf(uid), strings.Join(more, "\n"))
}

// Group is LDIF for a groupOfNames with those DNs as members.
func Group(name string, members ...string) string {
	return fmt.Sprintf("dn: cn=%s,%s\nobjectClass: groupOfNames\ncn: %[1]s\nmember: %[3]s\n\n", name, Groups, strings.Join(members, "\nmember: "))
}

// StartDirectory starts one with those entries, which stops when the test ends. slapd may be installed, or its Debian package
// unpacked with usr/sbin on the PATH.
func StartDirectory(t testing.TB, entries ...string) *Directory {
	program, err := exec.LookPath("slapd")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/slapd")
	}
	clienttest.Require(t, err, "Debian's slapd")
	d := &Directory{t: t, program: program, root: filepath.Join(program, "../../.."), folder: t.TempDir(), Authority: NewAuthority(t, "directories")}
	d.Certificate = d.Authority.Issue("directory")
	configuration := fmt.Sprintf(strings.ReplaceAll(slapdConfiguration, "ROOT", d.root), d.folder, d.Certificate.File, d.Certificate.KeyFile)
	must(t, os.WriteFile(filepath.Join(d.folder, "slapd.conf"), []byte(configuration), 0o600))

	load := d.command("-T", "add", "-q")
	load.Stdin = strings.NewReader("dn: dc=example\nobjectClass: domain\ndc: example\n\ndn: " + People + "\nobjectClass: organizationalUnit\nou: people\n\n" +
		"dn: " + Groups + "\nobjectClass: organizationalUnit\nou: groups\n\n" + strings.Join(entries, ""))
	if output, err := load.CombinedOutput(); err != nil {
		t.Fatalf("slapadd: %v\n%s", err, output)
	}
	d.Address, d.SecureAddress = FreeAddress(t), FreeAddress(t)
	t.Cleanup(d.Stop)
	d.Start()
	return d
}

// FreeAddress is one on loopback where nothing listens.
func FreeAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func (d *Directory) command(args ...string) *exec.Cmd {
	command := exec.Command(d.program, append(args, "-f", filepath.Join(d.folder, "slapd.conf"))...)
	libraries, _ := filepath.Glob(filepath.Join(d.root, "usr/lib/*-linux-gnu*")) // The pattern is well formed.
	command.Env = append(os.Environ(), "LD_LIBRARY_PATH="+strings.Join(libraries, ":"))
	return command
}

// Start starts a directory that has been stopped, and waits until it answers.
func (d *Directory) Start() {
	d.running = d.command("-d", "0", "-h", "ldap://"+d.Address+" ldaps://"+d.SecureAddress)
	d.running.Stderr = os.Stderr
	must(d.t, d.running.Start())
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		err := d.change(func(*ldap.Conn) error { return nil })
		if err == nil {
			return
		} else if time.Now().After(deadline) {
			d.t.Fatalf("slapd has not started: %v", err)
		}
	}
}

// Stop kills the server, if it runs.
func (d *Directory) Stop() {
	if d.running != nil {
		_, _ = d.running.Process.Kill(), d.running.Wait() // Both say only that it has ended.
		d.running = nil
	}
}

func (d *Directory) change(apply func(*ldap.Conn) error) error {
	conn, err := ldap.DialURL("ldap://" + d.Address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.Bind(SearchDN, SearchPassword); err != nil {
		return err
	}
	return apply(conn)
}

// Replace gives an attribute of an entry new values.
func (d *Directory) Replace(dn, attribute string, values ...string) {
	request := ldap.NewModifyRequest(dn, nil)
	request.Replace(attribute, values)
	must(d.t, d.change(func(conn *ldap.Conn) error { return conn.Modify(request) }))
}

// Delete deletes an entry.
func (d *Directory) Delete(dn string) {
	must(d.t, d.change(func(conn *ldap.Conn) error { return conn.Del(ldap.NewDelRequest(dn, nil)) }))
}

// PluginSettings are the ldap plugin's own.
func (d *Directory) PluginSettings() map[string]string {
	return map[string]string{"urls": "ldap://" + d.Address, "bind_dn": SearchDN, "bind_password": SearchPassword, "user_base": People, "group_base": Groups}
}

// Settings are a broker's for the ldap plugin, without auth.plugins.
func (d *Directory) Settings() (settings []string) {
	for key, value := range d.PluginSettings() {
		settings = append(settings, "auth.ldap."+key+"="+value)
	}
	return settings
}
