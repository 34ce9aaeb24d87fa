description: Decide an application for life insurance, and issue the policy if it is accepted.
input_schema:
  type: object
  required: [applicant_id, cover]
  properties: {applicant_id: {type: string}, cover: {type: integer, minimum: 1}}

states:
  - name: assess
    tool: assess_risk
    arguments: {applicant_id: "${input.applicant_id}"}
    condition: output.level == 'high'
    on_true: exam
    on_false: issue

  - name: exam   # asks the calling model, and goes on from here with its answer
    need: "Did ${input.applicant_id} pass a medical exam?"
    schema: {type: object, required: [passed], properties: {passed: {type: boolean}}}
    condition: output.passed
    on_true: issue
    on_false: decline

  - name: issue
    tool: issue_policy
    arguments: {applicant_id: "${input.applicant_id}", cover: "${input.cover}", risk: "${assess.level}"}
    on_success: end
    on_failure: refer

  - name: decline
    output: {decision: declined, reason: The medical exam was not passed.}

  - name: refer
    output: {decision: referred, reason: "${error.message}"}
