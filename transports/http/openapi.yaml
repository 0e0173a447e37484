openapi: 3.0.3
info:
  title: GraftMQ over HTTP
  version: "3"
  description: |
    IBM MQ's messaging and MQSC routes, and subscriptions as Server-Sent Events. Headers that start with `graftmq-`,
    the `selector` parameter and the routes for events and subscriptions are not in IBM's API.

    A broker with no users needs no login on loopback. Over TLS, a client certificate can take the place of one.
    Every route also answers OPTIONS, for the pages that the setting `allowed_origins` admits.
servers:
  - url: /ibmmq/rest/{version}
    variables:
      version: {default: v3, enum: [v1, v2, v3]}
security:
  - basic: []
  - bearer: []
  - {}

paths:
  /messaging/qmgr/{qmgr}/queue/{queue}/message:
    parameters:
      - $ref: "#/components/parameters/qmgr"
      - $ref: "#/components/parameters/queue"
    post:
      operationId: put
      summary: Put a message on a queue
      parameters:
        - $ref: "#/components/parameters/csrf"
        - $ref: "#/components/parameters/correlationIdHeader"
        - $ref: "#/components/parameters/expiry"
        - $ref: "#/components/parameters/persistence"
        - $ref: "#/components/parameters/priority"
        - $ref: "#/components/parameters/replyTo"
        - $ref: "#/components/parameters/usr"
        - $ref: "#/components/parameters/properties"
        - $ref: "#/components/parameters/replyToTopic"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/traceparent"
        - $ref: "#/components/parameters/tracestate"
      requestBody: {$ref: "#/components/requestBodies/message"}
      responses:
        "201": {$ref: "#/components/responses/accepted"}
        default: {$ref: "#/components/responses/error"}
    get:
      operationId: browse
      summary: Read the first message that matches, and leave it on the queue
      parameters:
        - $ref: "#/components/parameters/messageId"
        - $ref: "#/components/parameters/correlationId"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/wait"
      responses:
        "200": {$ref: "#/components/responses/message"}
        "204": {description: No message matches.}
        default: {$ref: "#/components/responses/error"}
    delete:
      operationId: take
      summary: Take the first message that matches
      description: The message leaves the queue once the client's machine has received the response, and goes back if it does not.
      parameters:
        - $ref: "#/components/parameters/csrf"
        - $ref: "#/components/parameters/messageId"
        - $ref: "#/components/parameters/correlationId"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/wait"
      responses:
        "200": {$ref: "#/components/responses/message"}
        "204": {description: "No message matches, and none was taken."}
        default: {$ref: "#/components/responses/error"}

  /messaging/qmgr/{qmgr}/queue/{queue}/messagelist:
    parameters:
      - $ref: "#/components/parameters/qmgr"
      - $ref: "#/components/parameters/queue"
    get:
      operationId: list
      summary: List the ids of waiting messages
      parameters:
        - $ref: "#/components/parameters/messageId"
        - $ref: "#/components/parameters/correlationId"
        - $ref: "#/components/parameters/selector"
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 100000, default: 10}}
      responses:
        "200":
          description: The messages in the order of delivery; none if the queue has GET(DISABLED).
          content:
            application/json:
              schema: {$ref: "#/components/schemas/MessageList"}
        default: {$ref: "#/components/responses/error"}

  /messaging/qmgr/{qmgr}/topic/{topic}/message:
    parameters:
      - $ref: "#/components/parameters/qmgr"
      - $ref: "#/components/parameters/topic"
    post:
      operationId: publish
      summary: Publish a message
      parameters:
        - $ref: "#/components/parameters/csrf"
        - $ref: "#/components/parameters/correlationIdHeader"
        - $ref: "#/components/parameters/expiry"
        - $ref: "#/components/parameters/persistence"
        - $ref: "#/components/parameters/priority"
        - $ref: "#/components/parameters/replyTo"
        - $ref: "#/components/parameters/usr"
        - $ref: "#/components/parameters/properties"
        - $ref: "#/components/parameters/replyToTopic"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/traceparent"
        - $ref: "#/components/parameters/tracestate"
        - name: graftmq-retain
          in: header
          description: "`true` keeps the publication for later subscribers, and `clear` removes the one that is kept."
          schema: {type: string, enum: ["false", "true", clear], default: "false"}
        - name: graftmq-publevel
          in: header
          description: The highest subscription level that may take it.
          schema: {type: integer, minimum: 0, maximum: 9, default: 9}
      requestBody: {$ref: "#/components/requestBodies/message"}
      responses:
        "201": {$ref: "#/components/responses/accepted"}
        default: {$ref: "#/components/responses/error"}

  /messaging/qmgr/{qmgr}/topic/{topic}/events:
    parameters:
      - $ref: "#/components/parameters/qmgr"
      - $ref: "#/components/parameters/topic"
    get:
      operationId: subscribe
      summary: Subscribe to a topic pattern, with + and %23 as wildcards
      parameters:
        - $ref: "#/components/parameters/selector"
        - name: sublevel
          in: query
          description: Level 0 gets what nobody else does, and 2 to 9 intercept.
          schema: {type: integer, minimum: 0, maximum: 9, default: 1}
        - name: retained
          in: query
          description: Whether a new subscription gets the retained publications.
          schema: {type: boolean, default: true}
        - name: since
          in: query
          description: Starts a new subscription in its topics' history, at a time ago such as 10m, or a time such as 2027-01-02T09:00:00Z.
          schema: {type: string}
        - name: subscription
          in: query
          description: The name of a durable subscription to create or resume.
          schema: {type: string}
        - $ref: "#/components/parameters/ack"
        - $ref: "#/components/parameters/lastEventId"
        - $ref: "#/components/parameters/lastEventIdHeader"
        - $ref: "#/components/parameters/streamCsrf"
      responses:
        "200": {$ref: "#/components/responses/events"}
        default: {$ref: "#/components/responses/error"}

  /messaging/qmgr/{qmgr}/subscription/{subscription}/events:
    parameters:
      - $ref: "#/components/parameters/qmgr"
      - $ref: "#/components/parameters/subscription"
    get:
      operationId: resume
      summary: Resume a durable subscription, whatever its topic, selector and level
      parameters:
        - $ref: "#/components/parameters/ack"
        - $ref: "#/components/parameters/lastEventId"
        - $ref: "#/components/parameters/lastEventIdHeader"
        - $ref: "#/components/parameters/streamCsrf"
      responses:
        "200": {$ref: "#/components/responses/events"}
        default: {$ref: "#/components/responses/error"}

  /messaging/qmgr/{qmgr}/subscription/{subscription}:
    parameters:
      - $ref: "#/components/parameters/qmgr"
      - $ref: "#/components/parameters/subscription"
    delete:
      operationId: unsubscribe
      summary: Delete a durable subscription with its backlog
      parameters:
        - $ref: "#/components/parameters/csrf"
      responses:
        "204": {description: "It is deleted, and the user's stream of it has ended."}
        default: {$ref: "#/components/responses/error"}

  /admin/action/qmgr/{qmgr}/mqsc:
    parameters:
      - $ref: "#/components/parameters/qmgr"
    post:
      operationId: command
      summary: Run one MQSC command
      parameters:
        - $ref: "#/components/parameters/csrf"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - $ref: "#/components/schemas/RunCommand"
                - $ref: "#/components/schemas/RunCommandJSON"
      responses:
        "200":
          description: The command was run. If it failed, overallReasonCode is 3008.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/CommandResult"}
        default: {$ref: "#/components/responses/error"}

  /openapi.yaml:
    get:
      operationId: describe
      summary: Get this file
      security: []
      responses:
        "200":
          description: This file.
          content:
            application/yaml: {}
        default: {$ref: "#/components/responses/error"}

components:
  securitySchemes:
    basic: {type: http, scheme: basic}
    bearer: {type: http, scheme: bearer}

  parameters:
    qmgr: {name: qmgr, in: path, required: true, description: The broker's name., schema: {type: string}}
    queue: {name: queue, in: path, required: true, description: A queue or an alias., schema: {type: string}}
    subscription: {name: subscription, in: path, required: true, schema: {type: string}}
    topic:
      name: topic
      in: path
      required: true
      description: A topic string. Its slashes may be encoded or not, and empty levels are kept.
      schema: {type: string}

    messageId:
      name: messageId
      in: query
      description: In hexadecimal, with or without `ID:` in front.
      schema: {type: string}
    correlationId:
      name: correlationId
      in: query
      description: Written like the header ibm-mq-md-correlationId.
      schema: {type: string}
    selector: {name: selector, in: query, description: In SQL92 or CEL., schema: {type: string}}
    wait:
      name: wait
      in: query
      description: Milliseconds to wait for a message.
      schema: {type: integer, minimum: 0, maximum: 2147483647, default: 0}
    ack:
      name: ack
      in: query
      description: |
        When a durable subscription's message is acknowledged. With `confirmed`, it is once the reader has reconnected
        with that event's id or a later one, so that nothing is lost; the broker ends the stream now and then to make
        that happen. With `written`, events have no ids, and what is on the way when the connection drops is lost.
      schema: {type: string, enum: [confirmed, written], default: confirmed}
    lastEventId:
      name: lastEventId
      in: query
      description: Stands for Last-Event-ID where that header is absent.
      schema: {type: string}

    lastEventIdHeader:
      name: Last-Event-ID
      in: header
      description: The id of the last event that the reader has dealt with.
      schema: {type: string}
    csrf: {name: ibm-mq-rest-csrf-token, in: header, required: true, description: Any value., schema: {type: string}}
    streamCsrf:
      name: ibm-mq-rest-csrf-token
      in: header
      description: Any value. A durable subscription or a level other than 1 needs it, except from a browser's EventSource.
      schema: {type: string}
    correlationIdHeader:
      name: ibm-mq-md-correlationId
      in: header
      description: Hexadecimal before v3. In v3, `ID:` and hexadecimal, or else text of up to 256 characters.
      schema: {type: string}
    expiry:
      name: ibm-mq-md-expiry
      in: header
      description: Milliseconds up to 99999999900. 0 is `unlimited`.
      schema: {type: string, default: unlimited}
    persistence:
      name: ibm-mq-md-persistence
      in: header
      schema: {type: string, enum: [nonPersistent, persistent, asDestination], default: asDestination}
    priority:
      name: ibm-mq-md-priority
      in: header
      description: 0 to 9, or `asDestination`, which is the default in v3. Before v3 the default is 4.
      schema: {type: string}
    replyTo: {name: ibm-mq-md-replyTo, in: header, description: QUEUE or QUEUE@QMGR., schema: {type: string}}
    usr:
      name: ibm-mq-usr
      in: header
      description: Properties as NAME;VALUE;TYPE. The types are boolean, byte, short, integer, long, float, double and string.
      schema: {type: string}
      example: kg;5;integer,kind;"Gala";string
    properties:
      name: graftmq-properties
      in: header
      description: Properties written like a URL's query. A name may end in :int, :float, :bool, :bytes or :string.
      schema: {type: string}
      example: kg:int=5&key:bytes=AF23&note=two%0Alines
    replyToTopic: {name: graftmq-reply-to-topic, in: header, description: Percent-encoded., schema: {type: string}}
    type: {name: graftmq-type, in: header, description: "JMSType, percent-encoded.", schema: {type: string}}
    traceparent: {name: traceparent, in: header, description: Becomes the property of that name., schema: {type: string}}
    tracestate: {name: tracestate, in: header, description: Becomes the property of that name., schema: {type: string}}

  requestBodies:
    message:
      description: Any bytes, up to the broker's MAXMSGL. They and the Content-Type are kept as they are.
      content:
        "*/*":
          schema: {type: string, format: binary}

  headers:
    text: {schema: {type: string}}
    encoded: {description: Percent-encoded., schema: {type: string}}
    number: {schema: {type: integer}}
    time: {schema: {type: string, format: date-time}}
    messageId: {description: "Hexadecimal, with `ID:` in front in v3.", schema: {type: string}}

  responses:
    accepted:
      description: The broker has the message, and on disk if it is persistent.
      headers:
        ibm-mq-md-messageId: {$ref: "#/components/headers/messageId"}
        graftmq-duplicate:
          description: True, in place of an id, if the broker had already taken a message with this one's _AMQ_DUPL_ID.
          schema: {type: boolean}
    message:
      description: The message. Headers that it has no value for are left out.
      headers:
        ibm-mq-md-messageId: {$ref: "#/components/headers/messageId"}
        ibm-mq-md-correlationId: {$ref: "#/components/headers/text"}
        ibm-mq-md-expiry: {description: "The milliseconds that are left, or `unlimited`.", schema: {type: string}}
        ibm-mq-md-persistence: {schema: {type: string, enum: [nonPersistent, persistent]}}
        ibm-mq-md-replyTo: {description: QUEUE@QMGR., schema: {type: string}}
        ibm-mq-md-priority: {description: Only in v3., schema: {type: integer}}
        ibm-mq-usr: {description: "Only in v3. Its types are boolean, long, double and string.", schema: {type: string}}
        graftmq-properties: {description: Only in v3. The properties that ibm-mq-usr cannot hold., schema: {type: string}}
        traceparent: {$ref: "#/components/headers/text"}
        tracestate: {$ref: "#/components/headers/text"}
        graftmq-topic: {$ref: "#/components/headers/encoded"}
        graftmq-reply-to-topic: {$ref: "#/components/headers/encoded"}
        graftmq-type: {$ref: "#/components/headers/encoded"}
        graftmq-user: {$ref: "#/components/headers/encoded"}
        graftmq-timestamp: {$ref: "#/components/headers/time"}
        graftmq-backout-count: {$ref: "#/components/headers/number"}
        graftmq-redelivered: {schema: {type: boolean}}
        graftmq-retained: {schema: {type: boolean}}
        graftmq-dead-letter-reason: {$ref: "#/components/headers/number"}
        graftmq-dead-letter-queue: {$ref: "#/components/headers/encoded"}
        graftmq-dead-letter-subscription: {$ref: "#/components/headers/encoded"}
        graftmq-dead-letter-time: {$ref: "#/components/headers/time"}
      content:
        "*/*":
          schema: {type: string, format: binary}
    events:
      description: |
        The subscription exists. Each unnamed event has an Event as its data. An event named `ended` has an Error, and
        is the last. Comments keep a silent stream alive.
      content:
        text/event-stream:
          schema: {type: string}
    error:
      description: |
        400 bad input; 401 login refused; 403 no right, or a Host or Origin that is not allowed; 404 no such broker,
        queue, subscription or route; 405 inhibited; 408 body too slow; 409 in use, or a subscription that differs;
        413 too long; 415 wrong Content-Type or Content-Encoding; 500 unexpected; 503 full or stopping.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}

  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [type, msgId, messageId, message, explanation, action, completionCode, reasonCode]
            properties:
              type: {type: string, enum: [rest]}
              msgId: {type: string, pattern: "^MQWB[0-9]{4}E$"}
              messageId: {type: string, description: The same as msgId.}
              message: {type: string}
              explanation: {type: string}
              action: {type: string}
              completionCode: {type: integer}
              reasonCode: {type: integer}

    MessageList:
      type: object
      required: [messages]
      properties:
        messages:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [messageId, format]
            properties:
              messageId: {type: string}
              correlationId: {type: string}
              format: {type: string, enum: [MQSTR, ""], description: Empty if the body is not UTF-8.}

    Event:
      type: object
      additionalProperties: false
      required: [topic, messageId, properties, persistent, priority, retained, redelivered, backoutCount, timestamp]
      properties:
        topic: {type: string}
        body: {type: string, description: Present if the body is UTF-8.}
        bodyBase64: {type: string, format: byte, description: Present if it is not.}
        contentType: {type: string}
        messageId: {type: string}
        correlationId: {type: string}
        replyTo: {type: string}
        replyToTopic: {type: string}
        type: {type: string}
        properties:
          type: object
          description: Each as text, under a name that ends in :int, :float, :bool or :bytes unless it is a string.
          additionalProperties: {type: string}
        persistent: {type: boolean}
        priority: {type: integer}
        retained: {type: boolean}
        redelivered: {type: boolean}
        backoutCount: {type: integer}
        user: {type: string}
        timestamp: {type: string, format: date-time}
        expiresAt: {type: string, format: date-time}

    RunCommand:
      type: object
      required: [type, parameters]
      properties:
        type: {type: string, enum: [runCommand]}
        parameters:
          type: object
          required: [command]
          properties:
            command: {type: string, example: DISPLAY QLOCAL(ORDERS) CURDEPTH}

    RunCommandJSON:
      type: object
      additionalProperties: false
      required: [type, command, qualifier]
      properties:
        type: {type: string, enum: [runCommandJSON]}
        command: {type: string, example: display}
        qualifier: {type: string, example: qlocal}
        name: {type: string, description: It keeps its case.}
        parameters:
          type: object
          description: Strings, numbers and lists; "yes" or "no" for a keyword such as replace; a condition for where.
          additionalProperties: true
        responseParameters: {type: array, items: {type: string}}

    CommandResult:
      type: object
      additionalProperties: false
      required: [commandResponse, overallCompletionCode, overallReasonCode]
      properties:
        overallCompletionCode: {type: integer, enum: [0, 2]}
        overallReasonCode: {type: integer, enum: [0, 3008]}
        commandResponse:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [completionCode, reasonCode]
            properties:
              completionCode: {type: integer}
              reasonCode: {type: integer}
              text: {type: array, items: {type: string}, description: The answer to runCommand.}
              message: {type: array, items: {type: string}, description: "The outcome of runCommandJSON, and its warnings."}
              parameters:
                type: object
                description: An object that runCommandJSON displayed, with its attributes' names in lower case.
                additionalProperties: true
