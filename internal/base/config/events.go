package config

import (
	"errors"
	"strings"
)

// Events is a set of the classes of notify-keyspace-events.
type Events uint32

// The classes, in the order of eventLetters.
const (
	EventGeneric Events = 1 << iota
	EventString
	EventList
	EventSet
	EventHash
	EventSortedSet
	EventExpired
	EventEvicted
	EventStream
	EventModule
	// EventArray is for Redis's arrays, of which there are none here.
	EventArray
	EventNew
	EventOverwritten
	EventTypeChanged
	EventKeyspace
	EventKeyevent
	EventKeyMiss
	// These four choose the channels that name a hash's fields.
	EventSubkeyspace
	EventSubkeyevent
	EventSubkeyspaceItem
	EventSubkeyspaceEvent

	// EventSubkeys is all channels that name fields.
	EventSubkeys = EventSubkeyspace | EventSubkeyevent | EventSubkeyspaceItem | EventSubkeyspaceEvent
	// EventAll is the letter A.
	EventAll = EventNew - 1
)

const eventLetters = "g$lshzxetdanocKEmSTIV"

// String returns the letters of the classes, as CONFIG GET prints them.
func (e Events) String() string {
	var letters []byte
	if (e|EventArray)&EventAll == EventAll {
		letters, e = append(letters, 'A'), e&^EventAll
	}
	for i := range len(eventLetters) {
		if e&(1<<i) != 0 {
			letters = append(letters, eventLetters[i])
		}
	}
	return string(letters)
}

func eventClasses(field *Events) value {
	return value{
		accepts: "letters of `A" + eventLetters + "`",
		parse: func(text string) error {
			*field = 0
			for _, letter := range text {
				switch i := strings.IndexRune(eventLetters, letter); {
				case letter == 'A':
					*field |= EventAll
				case i >= 0:
					*field |= 1 << i
				default:
					return errors.New("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.")
				}
			}
			return nil
		},
		format: func() string { return field.String() },
	}
}
