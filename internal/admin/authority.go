package admin

func authorityCommands() []*command { return nil }

func (c *call) forgetAuthority(object) {}

func (d *dumper) dumpAuthority() error { return nil }
