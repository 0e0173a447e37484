// Package dump writes a broker's definitions as the MQSC script that recreates them. It is a client of the DISPLAY
// commands, and so works on a broker in another process or of an earlier release.
package dump

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/mqsc"
	"github.com/graftmq/graftmq/sdk"
)

// Write writes the script that recreates a broker's definitions, leaving out what a new broker already has. It learns
// them through DISPLAY, and so shows only what the user behind execute may see. It returns warnings about what a
// script cannot carry, which includes any command that check refuses.
func Write(ctx context.Context, execute mqsc.Executor, check func(command string) error, out io.Writer) (warnings []string, err error) {
	d := dumper{ctx: ctx, execute: execute, check: check, out: bufio.NewWriter(out)}
	if err = d.dump(); err == nil {
		err = d.warnOfState()
	}
	if d.refused {
		d.warnings = append(d.warnings, "the objects that this user may not display are left out")
	}
	return d.warnings, err
}

// ForDryRun is like [Write], but its script is for a scratch copy of the broker. It has every subscription, even one whose
// kept session the user may not see, and gives no warnings.
func ForDryRun(ctx context.Context, execute mqsc.Executor, check func(command string) error, out io.Writer) error {
	d := dumper{ctx: ctx, execute: execute, check: check, out: bufio.NewWriter(out), rehearsing: true}
	return d.dump()
}

// Heading starts every script.
const Heading = `* Definitions from graftmq dump. Load them with graftmq mqsc.
* Not held: messages, retained publications, wills, users, passwords, settings, what ends with a connection,
* and whether channels are started or cluster members suspended. EXPIRY and KEEPFOR start again at loading.
`

type dumper struct {
	ctx     context.Context
	execute mqsc.Executor
	check   func(command string) error
	out     *bufio.Writer
	// rehearsing is set for a dry run, whose copy must have a subscription even without its kept session.
	rehearsing bool

	topics dumpedTopics
	// sessions has the names of the kept sessions that have been written.
	sessions map[string]bool
	omitted  omissions
	// refused is set once the user is known not to see everything. Asking on would only fill the audit log.
	refused bool
	// earlierRelease is set if the broker has no SESSION commands, and so no limits of users either.
	earlierRelease bool
	// closing are the commands that would get in the way of others.
	closing  []string
	warnings []string
}

func (d *dumper) dump() error {
	fmt.Fprint(d.out, Heading)
	for _, k := range schema.Definitions {
		if err := d.dumpKind(k); err != nil {
			return err
		}
	}
	if err := d.dumpAuthority(); err != nil {
		return err
	}
	for _, command := range d.closing {
		fmt.Fprint(d.out, command)
	}
	return d.out.Flush()
}

func (d *dumper) dumpKind(k *schema.Kind) error {
	if k == schema.Sessions {
		return d.dumpSessions()
	}
	if k.IsLimit() && d.earlierRelease {
		return nil
	}
	// A DEFINE starts from the default object, which is pristine or as it is here, depending on where the script is loaded.
	templates := map[string]schema.Object{}
	if k.Copies != nil {
		_, err := schema.Display(d.ctx, d.execute, k, "DISPLAY "+k.Keyword+"(SYSTEM.DEF*) ALL", func(o schema.Object) {
			if k.Copies[o.Type()] == o.Name {
				templates[o.Type()] = o
			}
		})
		if err != nil {
			return err
		}
	}
	command := "DISPLAY " + k.Keyword + "(*) ALL"
	switch k {
	case schema.Brokers:
		command = "DISPLAY QMGR ALL"
	case schema.Subscriptions:
		command += " DISTYPE(DEFINED) DURABLE(YES)"
	}
	missing := schema.SystemObjectsOf(k)
	_, err := schema.Display(d.ctx, d.execute, k, command, func(o schema.Object) {
		if _, system := o.Pristine(); system {
			missing = slices.DeleteFunc(missing, func(other schema.Object) bool { return other.Key() == o.Key() })
		}
		switch k {
		case schema.Topics:
			d.topics.add(o)
		case schema.Queues:
			d.omitted.noteQueue(o)
		}
		if template, ok := templates[o.Type()]; ok {
			d.dumpObject(o, template)
		} else {
			d.dumpObject(o, o.Blank())
		}
	})
	if err != nil {
		return err
	}
	return d.dumpDeletions(missing)
}

func (d *dumper) dumpObject(o, template schema.Object) {
	for a := range o.Attributes {
		if a.Has(schema.Secret) && o.Get(a.Name) != "" {
			d.warn("%s of %s is secret, and left out", a.Name, o)
			o.Values[a.Name] = ""
		}
	}
	pristine, system := o.Pristine()
	switch {
	case system && pristine.IsOtherThan(o):
		fmt.Fprint(d.out, deletion(pristine))
	case system && o.Differences(pristine) == nil:
		return
	case o.Type() == "QLOCAL" && (o.Get("DEFTYPE") == "TEMPDYN" || schema.IsManaged(o.Name)), o.Kind == schema.Subscriptions && o.Get("SUBTYPE") == "PROXY":
		return
	case o.Kind == schema.Subscriptions && o.Get("SUBTYPE") == "ADMIN":
		// The broker notes these as clients attach, and they are no part of an administrator's definition.
		o.Values["CLIENT"], o.Values["NEWONLY"] = "", "NO"
	}

	var attributes, restrictions []string
	if o.Type() == "QLOCAL" && o.Get("DEFTYPE") == "PERMDYN" {
		attributes = append(attributes, "DYNAMIC")
	}
	for a := range o.Attributes {
		value := o.Get(a.Name)
		// A subscription's owner is otherwise whoever loads the script.
		needed := a.Has(schema.Required) || a.Name == "SUBUSER" || value != a.InitialFor(o.Type()) || value != template.Get(a.Name)
		switch {
		case !needed || !o.Settable(a) || a.Has(schema.Secret) || a.Name == "DESTCLAS" && o.Name != schema.DefaultSubscription:
		// The subscriptions that a topic already has could not be defined once it forbids new ones.
		case o.Kind == schema.Topics && (a.Name == "SUB" && value == "DISABLED" || a.Name == "DURSUB" && value == "NO"):
			restrictions = append(restrictions, a.Write(value))
			attributes = append(attributes, a.Write("ASPARENT"))
		default:
			attributes = append(attributes, a.Write(value))
		}
	}
	switch {
	case o.Kind == schema.Brokers:
		fmt.Fprint(d.out, formatCommand("ALTER QMGR", attributes...))
	case o.Kind == schema.ChannelRules:
		fmt.Fprint(d.out, formatCommand("SET "+o.String(), append(attributes, "ACTION(REPLACE)")...))
	case o.Kind == schema.Subscriptions && o.Name != schema.DefaultSubscription:
		d.dumpSubscription(o, attributes)
	default:
		fmt.Fprint(d.out, formatCommand("DEFINE "+o.String(), append(attributes, "REPLACE")...))
	}
	if restrictions != nil {
		d.closing = append(d.closing, formatCommand("ALTER "+o.String(), restrictions...))
	}
}

// dumpDeletions removes the system objects that have been deleted, as opposed to being hidden from this user.
func (d *dumper) dumpDeletions(missing []schema.Object) error {
	for _, o := range missing {
		if d.refused {
			return nil
		}
		// A missing subscription has no topic to be refused on.
		probe, gone := "DISPLAY "+o.String(), []sdk.Reason{sdk.ReasonUnknownObject}
		if o.Kind == schema.Subscriptions {
			probe, gone = "DISPLAY TOPIC("+format.BaseTopic+")", append(gone, sdk.ReasonNone)
		}
		switch reason, err := schema.Display(d.ctx, d.execute, o.Kind, probe, func(schema.Object) {}); {
		case err != nil:
			return err
		case !slices.Contains(gone, reason):
			d.refused = reason == sdk.ReasonNotAuthorized
		// Its WILDCARD(BLOCK) must be gone before subscriptions are made.
		case o.Kind == schema.Topics:
			fmt.Fprint(d.out, deletion(o))
		default:
			d.closing = append(d.closing, deletion(o))
		}
	}
	return nil
}

func deletion(o schema.Object) string {
	return formatCommand("DELETE "+o.String(), "IGNSTATE(YES)")
}

// formatCommand puts each attribute on a line of its own, so that two dumps compare well.
func formatCommand(head string, attributes ...string) string {
	separator := " +\n   "
	if len(attributes) == 1 {
		separator = " "
	}
	for _, attribute := range attributes {
		head += separator + attribute
	}
	return head + "\n"
}

func (d *dumper) dumpAuthority() error {
	_, err := schema.Display(d.ctx, d.execute, schema.AuthorityRecords, "DISPLAY AUTHREC", func(o schema.Object) {
		fmt.Fprint(d.out, formatCommand("SET AUTHREC "+schema.GrantHead(o), "AUTHADD("+o.Get("AUTHLIST")+")"))
	})
	return err
}
